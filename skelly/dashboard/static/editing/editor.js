// Renaming a trial, tagging it and adding a note.
import { h } from "preact";
import { useState } from "preact/hooks";
import { EditButton, Form } from "#editing/edit-button.js";
import { TagsForm } from "#editing/tagger.js";

/** @typedef {{trial: import("#core/study.js").Trial, edits: import("#editing/edits.js").Edits}} Props */

/** @param {{trial: import("#core/study.js").Trial}} props */
export function TrialEditor({ trial }) {
  return h(EditButton, {
    id: "edit-trial",
    label: "Edit",
    title: "Rename, tag or add a note",
    forms: (edits) => [
      h(NameForm, { trial, edits }),
      h(TagsForm, { ids: [trial.trial_id], edits }),
      h(NoteForm, { trial, edits }),
    ],
  });
}

/** @param {Props} props */
function NameForm({ trial, edits: { send, isBusy } }) {
  const [text, setText] = useState(trial.name ?? "");
  const name = text.trim();
  const onSubmit = async () => {
    const done = name ? "The trial is renamed." : "The name is cleared.";
    const reply = await send("labels", { trials: [trial.trial_id], name }, done);
    if (reply) setText(reply.trials[0].name ?? "");
  };
  const canSubmit = name !== (trial.name ?? "") && !isBusy;
  return h(
    Form,
    { label: "Name", action: "Rename", field: "edit-name", canSubmit, onSubmit },
    h("input", {
      id: "edit-name",
      type: "text",
      autocomplete: "off",
      autofocus: true,
      placeholder: trial.trial_id,
      value: text,
      onInput: (/** @type {any} */ event) => setText(event.currentTarget.value),
    }),
  );
}

/** Closing the dialog by mistake must not lose a long note. @type {Map<string, string>} */
const drafts = new Map();

/** @param {Props} props */
function NoteForm({ trial: { trial_id }, edits: { send, isBusy } }) {
  const [text, show] = useState(drafts.get(trial_id) ?? "");
  const setText = (/** @type {string} */ draft) => {
    drafts.set(trial_id, draft);
    show(draft);
  };
  const onSubmit = async () => {
    if (await send("note", { trial: trial_id, text }, "The note is added.")) setText("");
  };
  return h(
    Form,
    {
      label: "Note",
      action: "Add note",
      field: "edit-note",
      canSubmit: !!text.trim() && !isBusy,
      onSubmit,
    },
    h("textarea", {
      id: "edit-note",
      rows: 3,
      value: text,
      onInput: (/** @type {any} */ event) => setText(event.currentTarget.value),
      onKeyDown: (/** @type {any} */ event) => {
        if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
          event.currentTarget.form.requestSubmit();
        }
      },
    }),
  );
}
