from raycert.cli.main import main

main(prog_name="raycert")
