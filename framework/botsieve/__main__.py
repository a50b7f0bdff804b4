from botsieve.cli import main

main()
