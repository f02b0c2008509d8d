import assert from "node:assert/strict";
import { test } from "node:test";
import { Follower } from "#core/source.js";

const settle = () => new Promise((resolve) => setTimeout(resolve));
const key = (query) => JSON.stringify(["name", query]);

function following() {
  const [requests, replies] = [[], []];
  const follower = new Follower(({ value, error }) => replies.push(error ?? value));
  const fetcher = (_, query, signal) =>
    new Promise((resolve, reject) => requests.push({ query, signal, resolve, reject }));
  const want = (query, revision) => follower.want(key(query), revision, fetcher);
  return { follower, want, requests, replies };
}

test("the reply to an earlier query never wins, even when it comes last", async () => {
  const { want, requests, replies } = following();
  for (const query of ["a", "b", "a"]) want(query, "1");
  for (const place of [2, 1, 0]) requests[place].resolve(place);
  await settle();
  assert.deepEqual(replies, [2]);
  assert.deepEqual(
    requests.map(({ signal }) => signal.aborted),
    [true, true, false],
  );
});

test("changes during a request lead to one more, after its reply is shown", async () => {
  const { want, requests, replies } = following();
  for (const revision of ["1", "2", "3"]) want("a", revision);
  assert.equal(requests.length, 1);
  requests[0].resolve("old");
  await settle();
  requests[1].resolve("new");
  await settle();
  want("a", "3");
  assert.deepEqual([replies, requests.length], [["old", "new"], 2]);
});

test("a refusal is shown, and asked about again once the project changes", async () => {
  const { want, requests, replies } = following();
  want("a", "1");
  requests[0].reject(new Error("No such metric."));
  await settle();
  want("a", "1");
  assert.deepEqual([replies, requests.length], [["No such metric."], 1]);
  want("a", "2");
  assert.equal(requests.length, 2);
});

test("nothing is asked for a null query, or told after a stop", async () => {
  const { follower, want, requests, replies } = following();
  want(null, "1");
  want("a", "1");
  follower.stop();
  requests[0].resolve("late");
  await settle();
  assert.deepEqual([replies, requests.length], [[], 1]);
});

test("a query that comes back is asked again only if the project has changed", async () => {
  const { want, requests } = following();
  want("a", "1");
  requests[0].resolve("reply");
  await settle();
  want(null, "1");
  want("a", "1");
  assert.equal(requests.length, 1);
  want(null, "2");
  want("a", "2");
  assert.equal(requests.length, 2);
});
