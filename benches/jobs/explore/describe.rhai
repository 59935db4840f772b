benv.read("medals.csv").describe();
