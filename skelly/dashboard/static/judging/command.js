// The command that gives what the page shows, written so that it can be pasted into a shell.
import { h } from "preact";
import { CopyButton } from "#shell/copy-button.js";

/** A word for a shell. zsh would expand a leading `=`. @param {string} word */
export const quoted = (word) =>
  /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

/**
 * @param {string} name @param {string} project @param {string[]} words
 * @param {Record<string, string | number | string[] | null | undefined>} flags A list repeats one.
 */
export function command(name, project, words, flags) {
  const given = Object.entries(flags).flatMap(([flag, values]) =>
    [values ?? []].flat().map((value) => `--${flag} ${quoted(`${value}`)}`),
  );
  const path = project.startsWith("-") ? `./${project}` : project;
  return ["skelly", name, ...[path, ...words].map(quoted), ...given].join(" ");
}

/** Text to copy, such as a command or a path. @param {{text: string, label?: string, class?: string}} props */
export function Copyable({ text, label, class: name = "command" }) {
  return h(
    "div",
    { class: `copyable ${name}` },
    label && h("span", { class: "muted" }, label),
    h("code", { title: text }, h("bdi", null, text)),
    h(CopyButton, { text }),
  );
}
