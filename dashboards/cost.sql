-- What each ranked architecture costs, on each processor that ran it.
SELECT variant, architecture, processor, batch_size, threads, precision, params, flops,
  min(forward_us) AS forward_us, min(training_us) AS training_us, min(stream_us) AS stream_us,
  max(peak_bytes) AS peak_bytes, lookahead AS wait
FROM trials WHERE forward_us IS NOT NULL
GROUP BY variant, architecture, processor, batch_size, threads, precision, params, flops, lookahead
ORDER BY variant, processor, forward_us
