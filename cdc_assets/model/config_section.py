"""What every mapping of `cdc.yaml` has in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class KeysError(ValueError):
    """A key that a section does not take."""

    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(key)
        self.key, self.known = key, known


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_keys(cls, value: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value if isinstance(value, dict) else ():
            if key not in known:
                raise KeysError(str(key), known)
        return value
