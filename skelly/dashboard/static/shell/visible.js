// Whether an element is on the screen, or about to be.
import { useEffect, useState } from "preact/hooks";

const AHEAD = "300px";

/** @type {WeakMap<Element, Set<(isVisible: boolean) => void>>} */
const watchers = new WeakMap();
/** @type {IntersectionObserver | undefined} One serves thousands of charts. */
let observer;

/** @param {IntersectionObserverEntry[]} entries */
function tell(entries) {
  for (const entry of entries) {
    for (const watcher of watchers.get(entry.target) ?? []) watcher(entry.isIntersecting);
  }
}

/**
 * False at first, and again once the element has scrolled away.
 * @param {{current: Element | null}} ref An element that is there from the first render.
 */
export function useIsVisible(ref) {
  const [isVisible, setIsVisible] = useState(false);
  useEffect(() => {
    const element = ref.current;
    if (!element) return;
    observer ??= new IntersectionObserver(tell, { rootMargin: AHEAD });
    const own = watchers.get(element) ?? new Set();
    watchers.set(element, own.add(setIsVisible));
    observer.unobserve(element); // Only a new observation reports how things stand.
    observer.observe(element);
    return () => {
      own.delete(setIsVisible);
      if (!own.size) observer?.unobserve(element);
    };
  }, [ref]);
  return isVisible;
}
