"""`dlstm predict`"""

import sys
from argparse import Namespace

from dlstm.trained.predicting import predict


def run(arguments: Namespace) -> None:
    prediction = predict(
        arguments.folder, arguments.trial, arguments.file, task=arguments.task, settings=arguments.settings
    )
    sys.stdout.buffer.write(prediction.text.encode())
