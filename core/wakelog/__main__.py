from wakelog.cli.main import main

main()
