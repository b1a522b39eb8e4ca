from rgscale.cli.main import main

main()
