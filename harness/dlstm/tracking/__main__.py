from dlstm.spec.collection import light_garbage_collection

with light_garbage_collection():
    from dlstm.tracking.process import main

    main()
