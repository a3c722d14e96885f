-- The best configuration at each lookahead, chosen on validation. A Bi-LSTM's lookahead is null.
WITH means AS (
  SELECT variant, lookahead, config, architecture, params, maximize, count(*) - count(valid_score) AS failures,
    avg(valid_score) AS valid, avg(test_score) AS test
  FROM trials WHERE origin IN ('listed', 'finalist')
  GROUP BY variant, lookahead, config, architecture, params, maximize
), placed AS (
  SELECT *, row_number() OVER (
    PARTITION BY variant, lookahead
    ORDER BY failures > 0, CASE WHEN maximize THEN -valid ELSE valid END, params, config
  ) AS place
  FROM means WHERE valid IS NOT NULL
)
SELECT variant, lookahead, architecture, valid, test FROM placed WHERE place = 1 ORDER BY variant, lookahead NULLS LAST
