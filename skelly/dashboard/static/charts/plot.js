// A chart of series that are already at hand, with a zoom of its own.
import { h } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { Frame } from "#charts/frame.js";
import { Legend } from "#charts/legend.js";
import { stretchesOf } from "#charts/reply.js";
import { useIsVisible } from "#shell/visible.js";

/**
 * A whole card.
 * @param {{title: string, xLabel: string,
 *   series: {label: string, color: string, x: number[], y: (number | null)[]}[]}} props
 */
export function Plot({ title, xLabel, series }) {
  const cardRef = useRef(null);
  const isVisible = useIsVisible(cardRef);
  const [zoom, onZoom] = useState(/** @type {number[] | null} */ (null));
  const content = useMemo(() => {
    const layers = series.map(({ label, color, x, y }) => {
      const stretches = {
        first: x,
        mean: y.map((value) => (Number.isFinite(value) ? value : null)),
      };
      return { label, color, stretches: stretchesOf({ stretches, inherited: [0, 0] }) };
    });
    return { layers, backdrop: null, markers: [] };
  }, [series]);
  const legend = series.length > 1 && h(Legend, { entries: series });
  return h(Frame, { cardRef, title, xLabel, content, isVisible, zoom, onZoom, legend });
}
