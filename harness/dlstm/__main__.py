from dlstm.cli import main

main()
