from lcbench.cli.main import main

main()
