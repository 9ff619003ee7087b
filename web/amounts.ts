// Amounts that can be tiny, and must not then read as nothing.
import { formatCount } from "./format.ts";

const SMALLEST_SHOWN = 0.001;

export function formatAmount(amount: number): string {
  if (amount === 0 || amount >= 1) return formatCount(amount);
  return amount < SMALLEST_SHOWN ? `<${SMALLEST_SHOWN}` : `${Number(amount.toPrecision(2))}`;
}

export function formatPercent(percent: number): string {
  return percent > 0 && percent < 1 ? "<1%" : `${Math.round(percent)}%`;
}

export function sum(amounts: number[]): number {
  return amounts.reduce((total, amount) => total + amount, 0);
}
