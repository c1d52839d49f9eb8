// Keeps one request for jobs.json open at all times. The scheduler answers after a pause, or at once if the
// cluster is ending, so the page gets the end of a job even from a cluster that ends with it.

import { chosenId, parse, show } from "page";

const [USUAL_WAIT, HIDDEN_WAIT, LONGEST_WAIT] = [0.5, 2, 3];
// Seconds past the pause, after which the scheduler counts as silent.
const PATIENCE = 5;

let jobs = [];
let connection = "live";
let request = new AbortController();

async function ask(wait) {
  request = new AbortController();
  const signal = AbortSignal.any([request.signal, AbortSignal.timeout(1000 * (wait + PATIENCE))]);
  const response = await fetch(`mapreduce/jobs.json?job=${encodeURIComponent(chosenId())}&wait=${wait}`, { signal });
  const answer = parse(await response.text());
  // A proxy may answer for a scheduler that has gone.
  if (!Array.isArray(answer.jobs)) throw new TypeError("this is not jobs.json");
  // The details of a job that has ended do not change, so those that were fetched once are kept.
  const known = new Map(jobs.filter((job) => job.state !== "running").map((job) => [job.id, job]));
  jobs = answer.jobs.map((job) => ({ ...known.get(job.id), ...job }));
  return answer.cluster_ended ? "ended" : "live";
}

async function follow() {
  for (let wait = 0; connection !== "ended"; ) {
    const started = performance.now();
    connection = await ask(wait).catch(() => (request.signal.aborted ? connection : "offline"));
    if (request.signal.aborted) {
      wait = 0;
      continue;
    }
    show(jobs, connection);
    // A large answer is asked for less often, so that the page never keeps the scheduler busy.
    const spent = (performance.now() - started) / 1000 - wait;
    if (spent < -0.1 || connection === "offline") await new Promise((resume) => setTimeout(resume, 1000 * USUAL_WAIT));
    wait = connection === "offline" ? 0 : Math.min(Math.max(document.hidden ? HIDDEN_WAIT : USUAL_WAIT, 4 * spent), LONGEST_WAIT);
  }
}

document.title = "Dask: MapReduce";
document.querySelector(".navbar a[href='mapreduce']")?.closest("li").classList.add("active");
addEventListener("hashchange", () => (connection === "live" ? request.abort() : show(jobs, connection)));
follow();
