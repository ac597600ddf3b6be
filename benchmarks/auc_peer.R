# Times riskRegression's AUC with standard errors, without needing timeROC to be installed.
workload <- commandArgs(TRUE)
stopifnot(startsWith(workload, "auc_"))
suppressMessages({library(survival); library(prodlim); library(riskRegression)})
data.table::setDTthreads(1)
cohort <- read.csv(file.path(dirname(tempdir()), "classical_bench", paste0(workload, ".csv")))
seconds <- replicate(5, sum(system.time(
  Score(list(cohort$marker), Hist(time, event) ~ 1, data = cohort, metrics = "auc",
        times = c(90, 365, 730, 1095, 1825), null.model = FALSE, se.fit = TRUE)
)[1:2]))
cat(sprintf("%s,riskRegression::Score,%.4f\n", workload, median(seconds)))
