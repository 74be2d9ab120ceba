"""`lcbench watch`: passes an application's requests on to its server, and says which of them lost text."""
