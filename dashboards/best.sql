-- The 10 best configurations of each task variant, by mean validation score over fresh seeds.
WITH means AS (
  SELECT variant, config, architecture, params, learning_rate, maximize, count(valid_score) AS seeds,
    count(*) - count(valid_score) AS failures, avg(valid_score) AS valid, avg(test_score) AS test,
    stddev(test_score) AS test_sd
  FROM trials WHERE origin IN ('listed', 'finalist')
  GROUP BY variant, config, architecture, params, learning_rate, maximize
), placed AS (
  SELECT *, row_number() OVER (
    PARTITION BY variant ORDER BY failures > 0, CASE WHEN maximize THEN -valid ELSE valid END, params, config
  ) AS place
  FROM means WHERE seeds > 0
)
SELECT variant, place, architecture, params, learning_rate, seeds, valid, test, test_sd
FROM placed WHERE place <= 10 ORDER BY variant, place
