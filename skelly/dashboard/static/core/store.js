// A value that lives outside the components, and draws again those that read it.
import { useLayoutEffect, useState } from "preact/hooks";

/** @template T */
export class Store {
  /** @type {Set<() => void>} */
  #listeners = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    if (Object.is(value, this.value)) return;
    this.value = value;
    for (const listener of [...this.#listeners]) listener();
  }

  /** @param {() => void} listener @returns {() => void} What stops the calls. */
  subscribe(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

/** @template T @param {Store<T>} store @returns {T} */
export function useStore(store) {
  const [, show] = useState(() => store.value);
  useLayoutEffect(() => {
    const follow = () => show(() => store.value);
    follow();
    return store.subscribe(follow);
  }, [store]);
  return store.value;
}
