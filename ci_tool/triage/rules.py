"""Internal. The triage rules, loaded from YAML. rules.yaml describes the fields."""

import functools
import re
from importlib import resources
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict

Owner = Literal["upstream", "caller", "environment", "infrastructure", "unknown"]


class Rule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str
    category: str
    owner: Owner
    match: list[re.Pattern[str]]
    frame: re.Pattern[str] | None = None
    after: str | None = None
    advice: str
    upstream_advice: str | None = None
    example: str


class Rules(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    noise: list[re.Pattern[str]]
    rules: list[Rule]


@functools.cache
def load_rules() -> Rules:
    return Rules.model_validate(yaml.safe_load(resources.files(__package__).joinpath("rules.yaml").read_text("utf-8")))
