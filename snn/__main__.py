from snn.cli.main import main

main()
