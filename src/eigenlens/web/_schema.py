"""What the API takes and gives."""

from typing import Annotated

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

Name = Annotated[
    str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*[^\x00-\x1f/\\][^\x00-\x1f]*$")
]
Label = str | bool | int | float
Warnings = Annotated[list[str], Field(description="What the command line would note, if anything.")]


class Parameters(BaseModel):
    """A mistyped one is refused, since without it a request may mean far more."""

    model_config = ConfigDict(extra="forbid")


class Question(Parameters):
    top: int = Field(3, ge=1)
    evidence: bool = Field(False, description="Add an evidence map to the first 8 answers.")
    face: int | None = Field(None, ge=1, description="Add it to this answer alone, from 1.")
    embedding: bool = Field(False, description="Add what /api/strays takes, if there is one.")
    picture: bool = Field(False, description="Add the upright picture, as the server saw it.")


class Enrolment(Parameters):
    label: Name
    name: Name = "upload"
    face: int | None = Field(None, ge=1, description="Its place among the answers, from 1.")
    move: bool = Field(False, description="Take it from any other label that has this very photo.")
    ask: bool = Field(False, description="If there are warnings, save nothing and answer 409.")


class Removal(Parameters):
    label: str
    photo: str | None = Field(None, min_length=1, description="Exactly as /api/model lists it.")
    last: bool = Field(
        False, description="If no photo would be left, delete a `faces` model's file."
    )


class Renaming(Parameters):
    label: str
    to: Name
    merge: bool = Field(False, description="Without it, a name that exists is answered with 409.")
    ask: bool = Field(False, description="If there are warnings, save nothing and answer 409.")


class Faces(Parameters):
    embeddings: list[Annotated[Base64Bytes, Field(min_length=1024, max_length=1024)]] = Field(
        max_length=1000, description="As /api/predict gave them."
    )


class Strays(BaseModel):
    strays: list[int] = Field(description="The places of those unlike the most, from 0.")


class Candidate(BaseModel):
    label: Label
    score: float
    photo: str | None = Field(None, description="The closest enrolled photo of this label.")


class Answer(BaseModel):
    label: Label | None = Field(description="Null for a stranger or no face.")
    candidates: list[Candidate]
    threshold: float | None = Field(
        None, description="The least score that is named, or the highest that is good."
    )
    score: float | None = Field(None, description="From `defects`. Higher is worse.")
    boxes: list[list[int]] | None = Field(None, description="From `defects`: one for each flaw.")
    map: str | None = Field(
        None, description="A PNG overlay, as the evidence of `defects` or `segments`."
    )
    areas: dict[str, float] | None = Field(None, description="From `segments`: each label's share.")
    colours: dict[str, str] | None = Field(
        None, description="Of each label in `map`, as #RRGGBBAA."
    )
    box: list[int] | None = Field(None, description="x, y, width and height in the upright photo.")
    reason: str | None = Field(None, description="Why there is no label.")
    embedding: str | None = Field(None, description="In Base64, if it was asked for.")
    evidence: str | None = Field(None, description="A PNG data URL, if it was asked for.")


class Prediction(BaseModel):
    answers: list[Answer]
    width: int = Field(description="Of the upright photo.")
    height: int
    picture: str | None = Field(None, description="A JPEG data URL, if it was asked for.")
    warnings: Warnings = []


class Enrolled(BaseModel):
    label: Label
    photos: list[str]


class ModelInfo(BaseModel):
    name: str
    recipe: str | None
    task: str | None = Field(description="`defects` or `segments`, if it answers with maps.")
    faces: bool = Field(description="Whether it answers for each face, and not for the picture.")
    answers_unknown: bool
    score: str = Field(description="What the scores are.")
    editable: bool
    people: bool = Field(description="Whether the labels are the names of people.")
    saved: bool = Field(description="False until the first enrolment makes the file.")
    labels: list[Enrolled]
    etag: str = Field(description="The header ETag, as it was before any proxy.")


class Changed(BaseModel):
    photos: int = Field(description="How many were added, renamed or removed.")
    warnings: Warnings = []
