"""Counts what mirroring asks of Redshift, for the tests and the benchmarks."""

WRITES = ("INSERT", "DELETE", "UPDATE", "GRANT", "REVOKE")


def grant_to_roles(world, count):
    world.sql("; ".join(f"CREATE ROLE r{n}" for n in range(count)))
    rows = [{"role": f"r{n}", "table": "sales.orders", "record_type": "EU"} for n in range(count)]
    world.ask("apply", grants=rows)


def hire(world, numbers, roles):
    """Users u0, u1 and so on, dealt out among the roles."""
    world.sql("; ".join(f"CREATE USER u{n} PASSWORD DISABLE" for n in numbers))
    for role in range(roles):
        if users := [f"u{n}" for n in numbers if n % roles == role]:
            world.sql(f"GRANT ROLE r{role} TO {', '.join(users)}")


def one_sync(world):
    """How many statements it sends, and how many of them write."""
    with world.statements("glueshift_permissions") as sent:
        world.ask("roles_sync")
    return len(sent), sum(sql.startswith(WRITES) for sql in sent)
