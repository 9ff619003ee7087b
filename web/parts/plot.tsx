import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";

const FONT = "12px Inter, system-ui, sans-serif";
// A canvas does not follow the colour scheme, so these colours suit both light and dark.
const AXIS = { stroke: "#7b8494", font: FONT, grid: { stroke: "#7b849426", width: 1 }, ticks: { show: false } };

interface Props {
  label: string;
  heightPx: number;
  data: uPlot.AlignedData;
  series: uPlot.Series[];
  scales: uPlot.Scales;
  x: uPlot.Axis;
  y: uPlot.Axis;
}

export function Plot({ label, heightPx, data, series, scales, x, y }: Props) {
  const holder = useRef<HTMLElement>(null);
  useEffect(() => {
    const element = holder.current;
    if (!element) return;
    const sizeOf = () => ({ width: element.clientWidth, height: heightPx });
    const axes = [
      { ...AXIS, size: 30, grid: { show: false }, ...x },
      { ...AXIS, size: 58, ...y },
    ];
    const cursor = { y: false, drag: { x: false, y: false }, points: { show: false } };
    const plot = new uPlot({ ...sizeOf(), series, scales, axes, cursor }, data, element);
    const observer = new ResizeObserver(() => plot.width !== element.clientWidth && plot.setSize(sizeOf()));
    observer.observe(element);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [JSON.stringify([data, scales, series.map(({ label, stroke }) => [label, stroke])])]);
  return <figure class="plot" ref={holder} aria-label={label} style={{ minHeight: `${heightPx}px` }} />;
}
