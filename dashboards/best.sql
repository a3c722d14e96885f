-- The 10 best configurations of each task variant, by mean validation score over fresh seeds.
SELECT variant, rank AS place, architecture, params, learning_rate, complete AS seeds,
  valid_score AS valid, test_score AS test, test_sd
FROM ranking WHERE complete > 0 AND rank <= 10 ORDER BY variant, place
