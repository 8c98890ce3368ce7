"""The nightly batch query that jobtab replaces: each run's cost, waste and read ratio.

    python duckdb_query.py LOAD.jsonl            the usual way: load a table, then query it
    python duckdb_query.py LOAD.jsonl --tuned    group the events while they are read

It prints JSON Lines and stores nothing. It is right only on a load like the benchmark's: every
start has its stop, nothing is repeated, and each host has one price.
"""

import argparse
import json

import duckdb

READ = """
SELECT * FROM read_ndjson('{path}', columns = {{
    ts: BIGINT, host: TEXT, namespace: TEXT, job: TEXT, run: TEXT, worker: TEXT, task: TEXT,
    status: TEXT, cpus: DOUBLE, hourly_rate: DOUBLE, input_bytes: BIGINT, output_bytes: BIGINT}})
"""

# Each task, worker and host becomes a row.
FOLD = """
CREATE TEMP TABLE sender AS
SELECT host, namespace, job, run,
       task IS NULL AS is_worker,
       task IS NULL OR worker IS NULL AS is_holder,
       min(ts) AS start_ms,
       max(ts) AS stop_ms,
       coalesce(any_value(cpus), 1) AS cpus,
       any_value(hourly_rate) AS hourly_rate,
       coalesce(bool_or(status <> 'succeeded'), false) AS failed,
       max(input_bytes) AS bytes_in,
       max(output_bytes) AS bytes_out
FROM event
WHERE host IS NOT NULL
GROUP BY host, namespace, job, run, worker, task
"""

ACCOUNT = """
WITH overlap AS (
    SELECT host, minute, namespace, job, run, is_holder, failed,
           cpus * (least(stop_ms, (minute + 1) * 60000) - greatest(start_ms, minute * 60000))
               AS core_ms
    FROM (SELECT *, unnest(generate_series(start_ms // 60000, (stop_ms - 1) // 60000)) AS minute
          FROM sender WHERE run IS NOT NULL AND (is_holder OR failed))
), share AS (
    SELECT host, minute, namespace, job, run,
           sum(if(is_holder, core_ms, 0)) AS held_ms,
           sum(if(failed, core_ms, 0)) AS failed_ms,
           sum(held_ms) OVER (PARTITION BY host, minute) AS all_held_ms
    FROM overlap GROUP BY host, minute, namespace, job, run
), money AS (
    SELECT share.namespace, share.job, share.run,
           sum(machine.hourly_rate / 60 * held_ms / all_held_ms) AS cost,
           sum(machine.hourly_rate / 60 * failed_ms / all_held_ms) AS wasted_cost
    FROM share JOIN sender AS machine ON machine.host = share.host AND machine.run IS NULL
    GROUP BY ALL
), reading AS (
    SELECT namespace, job, run,
           (greatest(sum(if(is_worker, bytes_in, 0)), sum(if(is_worker, 0, bytes_in)))
            - sum(if(failed, bytes_in, 0))) / sum(if(failed, 0, bytes_out)) AS read_ratio
    FROM sender GROUP BY ALL
)
SELECT namespace, job, run, cost, wasted_cost, read_ratio
FROM money NATURAL JOIN reading ORDER BY namespace, job, run
"""

COLUMNS = ("namespace", "job", "run", "cost", "wasted_cost", "read_ratio")


def main(path: str, is_tuned: bool) -> None:
    # A view takes no parameters, so the path is quoted into the text.
    read = READ.format(path=path.replace("'", "''"))
    with duckdb.connect() as connection:
        connection.execute("PRAGMA disable_progress_bar")
        connection.execute(f"CREATE TEMP {'VIEW' if is_tuned else 'TABLE'} event AS {read}")
        connection.execute(FOLD)
        for run in connection.execute(ACCOUNT).fetchall():
            print(json.dumps(dict(zip(COLUMNS, run, strict=True))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("path")
    parser.add_argument("--tuned", action="store_true")
    arguments = parser.parse_args()
    main(arguments.path, arguments.tuned)
