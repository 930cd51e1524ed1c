from tests.sync import costs


def test_a_build_and_a_refresh_take_few_statements(world):
    world.deploy()
    assert costs.statements_sent(world) == [12, 9, 3]


def test_an_idle_sweep_and_a_repeated_message_open_no_connection(orders):
    assert costs.connections_opened(orders) == [0, 0]


def test_a_burst_during_a_refresh_costs_one_more_and_holds_up_no_other_table(orders):
    orders.create("sales.quiet")
    assert costs.refreshes_after_a_burst(orders) == ["orders", "quiet", "orders"]
