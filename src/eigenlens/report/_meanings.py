"""What each column and each figure of the report means, in words for a newcomer."""

from eigenlens import plots

_STRANGERS_NAMED = "Pictures of someone or something that was not trained on, which got a label."
_FITTED = (
    "With the threshold moved until at most 1% of these very pictures get a label. It shows what "
    "the scores allow, and new pictures would do somewhat worse."
)

COLUMNS = {
    "Recipe": "The method. In brackets stands what auto picked, or what a sweep set.",
    "Accuracy": "Test images whose best candidate is right. It ignores the threshold, so a right "
    "candidate counts even if the answer is unknown. An image with no face found counts as wrong. "
    "For defects it counts the answers good and defect, and for segments the pixels.",
    "Known named": "Test images that got their right label: the best candidate is right, and it "
    "passes the threshold. This is what a user of the model sees.",
    "Strangers named": _STRANGERS_NAMED,
    "New labels named": _STRANGERS_NAMED,
    "Others named": _STRANGERS_NAMED,
    "Known refused": "Test images that got no label, whether or not the best candidate is right.",
    "Balanced": "The mean of the labels' accuracies, so that a rare label counts as much as any.",
    "Read": "The time to read and describe all images once.",
    "Fit": "The time to train one round.",
    "Test": "The time to test all rounds.",
    "Size": "Of the model's file.",
    "Mean IoU": "The mean of the labels' IoU.",
    "Image AUROC": "The chance that a flawed picture scores above a good one. Guessing gives 50%.",
    "Pixel AUROC": "The chance that a flawed pixel scores above a good one.",
    "Good flagged": "Good pictures that were answered as defects.",
    "Defects flagged": "Flawed pictures that were answered as defects.",
    "Rank 3": "Test images whose label is among the 3 best candidates.",
    "Rank 5": "The same, for the 5 best.",
    "Threshold set on these strangers": _FITTED,
    "Threshold set on these new labels": _FITTED,
    "Own threshold": "With the model's threshold, as it would be used.",
    "Training images": "How many one round trains on.",
    "Test images": "How many different images were tested, in all rounds.",
    "Tests": "How often an image of this row was tested, in all rounds.",
    "Pixels": "How many pixels of the test masks have this label.",
    "Flagged": "The pictures of this row that were answered as defects.",
    "IoU": "The pixels that both mask and answer give this label, over those that either does.",
    "Label": "The true label, as the data gives it.",
    "File": "The test image.",
    "Taken for": "The best candidate, whether or not it passed the threshold.",
}

FIGURES = {
    plots.sweep: "Each point is one evaluation. A dotted line is a recipe without the parameter.",
    plots.confusion: "How often each true label had each best candidate, whatever the threshold. "
    "Right ones lie on the diagonal. Shading is the share of each row.",
    plots.mistakes: "The surest wrong candidates, each beside a picture of what it was taken for. "
    "The numbers are those of the files below.",
    plots.unnamed: "Up to 12 images whose best candidate was right, but did not pass the "
    "threshold. They count for Accuracy, and not for Known named. The files are listed below.",
    plots.evidence: "Test images and their answers. Green speaks for the best candidate, and "
    "purple against it. Green outweighs purple, unless the answer is unknown.",
    plots.defect_scores: "Each dot is a test picture: blue if it is good, and orange if it has a "
    "flaw. Those to the right of the line are flagged.",
    plots.defect_maps: "Up to 8, the surest first. Colour shows where the map is highest.",
    plots.overlays: "Up to 4. What a mask leaves unlabelled has no colour, and is not counted.",
    plots.trade_off: "What each threshold would cost. A lower one misses fewer known pictures, "
    "and accepts more of the others. The lower left corner is best. "
    "A model's own threshold differs from face to face, so its dot can lie off the curve.",
    plots.codes: "Each shade is a code for which of a pixel's neighbours are brighter than it. "
    "The model describes a picture by counting these codes.",
    plots.components: "The mean training image, and the patterns in which images differ most. The "
    "model describes an image by how much of each it holds.",
    plots.variance: "How much of the differences between training images the first components "
    "hold, in the last round.",
    plots.accuracy_by_components: "The accuracy of all rounds, had only the first components been "
    "kept. It ends at the table's. A count chosen from it needs new test images to check it.",
    plots.reconstructions: "A test image rebuilt from that many components of up to 400 training "
    "images.",
}
