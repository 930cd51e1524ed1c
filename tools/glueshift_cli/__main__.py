from glueshift_cli.main import main

main(prog_name="glueshift")
