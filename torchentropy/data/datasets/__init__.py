"""What the public data sets' files do not say: labels, rates and operating conditions."""
