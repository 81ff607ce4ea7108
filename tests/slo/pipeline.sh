# Stands in for a pipeline: it adds up the numbers below its argument, and prints the sum.
index=0 sum=0
while [ "$index" -lt "$1" ]; do
    sum=$((sum + index)) index=$((index + 1))
done
echo "checksum: $sum" >&2
