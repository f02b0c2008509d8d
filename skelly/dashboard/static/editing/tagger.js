// Adding and removing the tags of one trial or several.
import { h } from "preact";
import { useState } from "preact/hooks";
import { useStudy } from "#core/study.js";
import { EditButton, Form } from "#editing/edit-button.js";

/** @typedef {import("#core/study.js").Trial} Trial */

/** @param {{trials: readonly Trial[]}} props */
export function TagButton({ trials }) {
  const title = `Tag ${trials.length} ${trials.length === 1 ? "trial" : "trials"}`;
  const ids = trials.map((trial) => trial.trial_id);
  return h(EditButton, {
    id: "tag-trials",
    label: "Tag",
    title,
    disabled: !trials.length,
    forms: (edits) => h(TagsForm, { ids, edits }),
  });
}

/** @param {{ids: string[], edits: import("#editing/edits.js").Edits}} props */
export function TagsForm({ ids, edits: { send, isBusy } }) {
  const { byId } = useStudy();
  const [text, setText] = useState("");
  const own = ids.flatMap((id) => byId.get(id)?.tags ?? []);
  const shown = [...new Set(own)];
  const known = new Set([...byId.values()].flatMap((trial) => trial.tags));
  const typed = known.has(text.trim()) ? [text] : text.split(",");
  const tags = typed.map((tag) => tag.trim()).filter(Boolean);
  const add = async () => {
    if (
      await send(
        "labels",
        { trials: ids, add: tags },
        tags[1] ? "The tags are added." : "The tag is added.",
      )
    ) {
      setText((now) => (now === text ? "" : now));
    }
  };
  const chip = (/** @type {string} */ name) => {
    const count = own.filter((each) => each === name).length;
    const onClick = () => send("labels", { trials: ids, remove: [name] }, "The tag is removed.");
    return h(
      "li",
      { class: "tag", key: name },
      name,
      count < ids.length && h("span", { class: "muted" }, `${count} of ${ids.length}`),
      h("button", { type: "button", "aria-label": `Remove the tag ${name}`, onClick }, "✕"),
    );
  };
  return h(
    Form,
    {
      label: "Tags",
      action: "Add tag",
      field: "edit-tag",
      canSubmit: !!tags.length && !!ids.length && !isBusy,
      onSubmit: add,
    },
    shown.length > 0 && h("ul", null, shown.map(chip)),
    h("input", {
      id: "edit-tag",
      type: "text",
      list: "edit-known-tags",
      autocomplete: "off",
      autofocus: true,
      value: text,
      onInput: (/** @type {any} */ event) => setText(event.currentTarget.value),
    }),
    h(
      "datalist",
      { id: "edit-known-tags" },
      [...known].sort().map((value) => h("option", { value })),
    ),
  );
}
