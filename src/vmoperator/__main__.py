from vmoperator.cli.main import app

app(prog_name="vmoperator")
