// Form fields, each with the function that reads it.
import type { Field } from "./actions.tsx";

const SECONDS_PER_UNIT = { days: 86_400, hours: 3600, minutes: 60 };

interface Props<Value> {
  name: string;
  label: string;
  value?: Value | null;
  /** What it means to leave the field empty. Without this, the field is required. */
  empty?: string;
}

export function NumberField({ name, label, value, empty }: Props<number>) {
  return (
    <label class="grows">
      {label}
      <input
        name={name}
        type="number"
        step="any"
        defaultValue={`${value ?? ""}`}
        placeholder={empty}
        required={!empty}
      />
    </label>
  );
}

export function numberIn(field: Field, name: string): number | null {
  return field(name) === "" ? null : Number(field(name));
}

/** `value` is in seconds. */
export function DurationField({ name, label, value, empty }: Props<number>) {
  const units = Object.entries(SECONDS_PER_UNIT);
  const unitSeconds = value ? (units.find(([, seconds]) => value % seconds === 0)?.[1] ?? 60) : 3600;
  return (
    <div class="duration">
      <NumberField name={name} label={label} value={value && value / unitSeconds} empty={empty} />
      <select name={`${name}Unit`} aria-label={`Unit of ${label}`}>
        {units.map(([unit, seconds]) => (
          <option key={unit} value={seconds} selected={seconds === unitSeconds}>
            {unit}
          </option>
        ))}
      </select>
    </div>
  );
}

export function secondsIn(field: Field, name: string): number | null {
  const amount = numberIn(field, name);
  return amount === null ? null : Math.round(amount * Number(field(`${name}Unit`)) * 1000) / 1000;
}

export function NamesField({ name, label, value, empty }: Props<string[]>) {
  return (
    <label class="whole">
      {label}
      <input name={name} defaultValue={value?.join(", ")} placeholder={empty} autocomplete="off" autocapitalize="off" />
    </label>
  );
}

/** Makes the additions and removals that were typed over `opened` to `current`, which somebody else may have changed. */
export function namesIn(field: Field, name: string, opened: string[], current: string[]): string[] {
  const typed = field(name)
    .split(/[\s,]+/)
    .filter(Boolean);
  const kept = current.filter((each) => typed.includes(each) || !opened.includes(each));
  return [...new Set([...kept, ...typed.filter((each) => !opened.includes(each))])];
}
