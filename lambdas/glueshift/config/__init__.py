"""`glueshift.toml`, the only thing that sets policy."""

from glueshift.config.settings import Config, load_config, load_rules, parse_config

__all__ = ["Config", "load_config", "load_rules", "parse_config"]
