// One image, sound, video or text. A file is only ever the source of an <img>, <audio> or <video>,
// where not even an SVG runs its scripts.
import { h } from "preact";
import { useState } from "preact/hooks";
import { count } from "#core/format.js";
import { isLive } from "#core/source.js";

/**
 * @typedef {object} Item See skelly/folder/media.py.
 * @property {import("#media/names.js").Kind} kind
 * @property {string} [file]
 * @property {string | null} [address] In a report file: the file's content, unless left out.
 * @property {string} [caption]
 * @property {string} [text]
 * @property {number} [rows]
 * @property {number[]} [counts]
 * @property {number[]} [edges]
 * @property {number} [nan]
 * @property {number} [posinf]
 * @property {number} [neginf]
 *
 * @typedef {object} Cell What a trial shows at the shared step.
 * @property {string} trial_id
 * @property {number | null} step When it was logged, or null if the trial had logged nothing yet.
 * @property {string} owner The trial that logged it, which may be a fork's parent.
 * @property {Item[] | null} items Null where a report file left the step out.
 */

const ANIMATED = /\.(gif|webp|a?png|avif)$/;
const FOLDED = { characters: 600, lines: 10 };
const FOLDED_IN_A_ROW = { characters: 240, lines: 4 };

/** @param {string} owner @param {Item} item */
export const addressOf = (owner, item) =>
  isLive()
    ? `media/${encodeURIComponent(owner)}/${encodeURIComponent(item.file ?? "")}`
    : (item.address ?? null);

/** @param {Item} item */
export const isPicture = (item) =>
  item.kind === "image" || (item.kind === "video" && ANIMATED.test(item.file ?? ""));

/** @param {string} kind @param {import("preact").ComponentChildren} words */
export const gap = (kind, words) => h("div", { class: "media-gap", "data-kind": kind }, words);

/** @param {string | null} address */
const lacking = (address) =>
  address === null
    ? gap("left-out", "Left out of this file")
    : gap("missing", [
        "The file is missing, or this browser cannot show it. ",
        isLive() && h("a", { href: address, download: "" }, "Download"),
      ]);

/** @param {{address: string | null, alt: string, onEnlarge?: () => void}} props */
export function Picture({ address, alt, onEnlarge }) {
  const [failed, setFailed] = useState("");
  if (address === null || failed === address) return lacking(address);
  const image = h("img", {
    key: address, // An element that is reused shows its old picture until the new one has loaded.
    src: address,
    alt,
    onError: () => setFailed(address),
    onLoad: (/** @type {any} */ { target }) => {
      const scale = Math.min(
        target.clientWidth / target.naturalWidth,
        target.clientHeight / target.naturalHeight,
      );
      target.classList.toggle("is-magnified", scale >= 2);
    },
  });
  return onEnlarge
    ? h("button", { type: "button", class: "picture", title: "Enlarge", onClick: onEnlarge }, image)
    : h("div", { class: "picture" }, image);
}

/** @param {{address: string | null, kind: "audio" | "video", label: string}} props */
function Player({ address, kind, label }) {
  const [failed, setFailed] = useState("");
  if (address === null || failed === address) return lacking(address);
  const onError = () => setFailed(address);
  const attributes = { key: address, src: address, controls: true, "aria-label": label, onError };
  return h(kind, { ...attributes, preload: "metadata" });
}

/** @param {{text: string, isOpen?: boolean, isInRow?: boolean}} props */
export function LongText({ text, isOpen, isInRow }) {
  const [isUnfolded, setIsUnfolded] = useState(false);
  const { characters, lines } = isInRow ? FOLDED_IN_A_ROW : FOLDED;
  const start = text.slice(0, characters).split("\n").slice(0, lines).join("\n");
  const folds = !isOpen && start.length < text.trimEnd().length;
  return h(
    "div",
    { class: "media-text" },
    h("div", null, folds && !isUnfolded ? `${start.replace(/[\ud800-\udbff]$/, "")}…` : text),
    folds &&
      h(
        "button",
        {
          type: "button",
          class: "small quiet",
          "aria-expanded": isUnfolded,
          onClick: () => setIsUnfolded(!isUnfolded),
        },
        isUnfolded ? "Show less" : "Show all",
      ),
  );
}

/** @param {{item: Item, owner: string, name: string, isLarge?: boolean, onEnlarge?: () => void}} props */
export function MediaItem({ item, owner, name, isLarge, onEnlarge }) {
  if (item.kind === "text") return h(LongText, { text: item.text ?? "", isOpen: isLarge });
  const [address, label] = [addressOf(owner, item), item.caption || name];
  const body = isPicture(item)
    ? h(Picture, { address, alt: label, onEnlarge })
    : item.kind === "audio" || item.kind === "video"
      ? h(Player, { address, kind: item.kind, label })
      : gap("nested", `A table of ${count(item.rows ?? 0, "row")}`);
  return h(
    "figure",
    { class: `media-item media-${item.kind}` },
    body,
    item.caption && h("figcaption", { title: item.caption }, item.caption),
  );
}
