from misspec.cli import main

main()
