"""The entry point of the mirror's process."""

from dlstm.support.memory import light_garbage_collection

with light_garbage_collection():
    from dlstm.tracking.process import main

    main()
