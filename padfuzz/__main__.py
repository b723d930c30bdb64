from padfuzz.cli import main

main(prog_name="padfuzz")
