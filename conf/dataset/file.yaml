# Your own table: CSV, TSV, Parquet or xlsx. A key left null is worked out from the file.
name: file
path: null
target: null
task: null
weight: null
header: null
sheet: null
encoding: null
delimiter: null
decimal: null
date_order: null
last_year: null
labels: null
ignore: []
numbers: []
categories: []
dates: []
