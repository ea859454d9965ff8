from calibrator.cli.main import entry

entry()
