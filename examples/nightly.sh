#!/usr/bin/env bash
# Counts the words of one day's files, for cron or Slurm. It is safe to run again, and to run twice at once.
#
#     nightly.sh INPUT_ROOT OUTPUT_ROOT [DAY]
#
# It reads INPUT_ROOT/DAY and writes OUTPUT_ROOT/DAY. Either may be an s3:// URL. DAY is today unless given.
#
#     crontab:  30 2 * * *  PATH=/opt/daskmr/bin:/usr/bin:/bin /opt/jobs/nightly.sh /data/logs /data/counts
#     Slurm:    sbatch nightly.sh /data/logs /data/counts
#
# The job runs on this machine's cores, or on the cluster that DASK_SCHEDULER_ADDRESS names. A cluster that is
# unreachable is tried TRIES times (3), PAUSE seconds apart (300). It prints only what goes wrong.
#
# Exit status:
#     0    the day's output is there, from this run or an earlier one
#     1    the job failed: bad or missing input, an error in the job, or an output that cannot be written
#     2    wrong arguments
#     4    OUTPUT_ROOT/DAY exists, and is not a finished output
#     5    the cluster stayed unreachable or unfit
#     6    another run is still writing this day
#     130  Ctrl-C
#     143  SIGTERM, as at Slurm's time limit
# After any status but 0, this run has left no output.
#
#SBATCH --job-name=nightly-counts
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=02:00:00
set -u

if [ $# -lt 2 ] || [ $# -gt 3 ]; then
    echo "usage: $0 INPUT_ROOT OUTPUT_ROOT [DAY]" >&2
    exit 2
fi
day=${3:-$(date +%F)}
input=$1/$day
output=$2/$day

log=$(mktemp) || exit 1
trap 'rm -f "$log"' EXIT

# A shell acts on a signal only between commands, so each runs in the background while the shell waits.
exec 3>&2
child=
stop() {
    [ -z "$child" ] || { kill -TERM "$child" 2>/dev/null; wait "$child"; }
    cat "$log" >&3
    exit "$1"
}
trap 'stop 130' INT
trap 'stop 143' TERM
stoppably() {
    "$@" &
    child=$!
    wait "$child"
    local status=$?
    child=
    return "$status"
}

for ((try = 1; ; try++)); do
    stoppably daskmr wordcount --quiet --output "$output" -- "$input" 2>"$log"
    status=$?
    if [ "$status" -ne 5 ] || [ "$try" -ge "${TRIES:-3}" ]; then break; fi
    stoppably sleep "${PAUSE:-300}"
done

# _SUCCESS is written last, so with it the output is whole. Reading it as input works on any store.
if [ "$status" -eq 4 ] && daskmr wordcount --scheduler sync -- "$output/_SUCCESS" >/dev/null 2>&1; then
    status=0
fi
[ "$status" -eq 0 ] || cat "$log" >&2
exit "$status"
