# A program of your own. This one is a shell script, so that it runs anywhere. A compiled one is named as
# build/$ABI/pipeline under `files`. The limits are loose, so that any machine passes.
command: [sh, pipeline.sh, 20000]
files: [pipeline.sh]
read: {checksum: 'checksum: (\d+)'}
min: {checksum: 199990000}
max: {wall_ms: 5000, checksum: 199990000}
