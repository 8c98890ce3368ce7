"""Runs one Spark application with the listener for each set of properties, all in one JVM.

    spark_applications.py FOLDER CLASS_PATH PROPERTIES_AS_JSON...

Each keeps running tasks until FOLDER/go exists. Its event log goes to FOLDER/its name.
"""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

folder = Path(sys.argv[1])
for given in map(json.loads, sys.argv[3:]):
    name = given["spark.app.name"]
    (folder / name).mkdir()
    spark = SparkSession.builder.config(map={
        "spark.master": "local[2]", "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "localhost", "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "512m", "spark.driver.extraClassPath": sys.argv[2],
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.shuffle.partitions": "2", "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.eventLog.enabled": "true", "spark.eventLog.dir": (folder / name).as_uri(),
        "spark.extraListeners": "jobtab.spark.JobtabListener", **given,
    }).getOrCreate()
    while not (folder / "go").exists():
        spark.range(0, 2, 1, 2).selectExpr("reflect('java.lang.Thread', 'sleep', 200L)").collect()
    numbers = str(folder / f"{name}-numbers")
    spark.range(0, 3000, 1, 3).write.json(numbers)
    groups = spark.read.schema("id long").json(numbers).selectExpr("id % 7").distinct().count()
    # The first application's settings went to the JVM, where later ones would find them.
    for key in given:
        spark.sparkContext._jvm.System.clearProperty(key)
    spark.stop()
    print(f"{name} found {groups} groups", flush=True)
