"""`python -m dlstm`"""

from dlstm.cli import main

main()
