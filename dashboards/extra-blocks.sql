-- Each extra block's size and ablation cost over seeds, for each ranked configuration.
SELECT variant, architecture, block_penalty, source, target, "offset", count(*) AS seeds,
  avg(rms) AS rms, avg(ablation) AS ablation, avg(opening) AS opening
FROM blocks JOIN trials USING (trial) WHERE extra AND ablation IS NOT NULL
GROUP BY variant, config, architecture, block_penalty, source, target, "offset"
ORDER BY variant, architecture, block_penalty, source, target
