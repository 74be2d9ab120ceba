"""Right and wrong replies to each built-in scenario. They are model-written and model-labelled."""

# ruff: noqa: E501

import pytest

from lcbench.analysis.grading import grade
from lcbench.conversation.scripts import load_script
from lcbench.ledger.records import Cell, Estimate, Evidence, Record, StoredPrompt
from lcbench.models.base import Reply
from lcbench.options import spec_of
from lcbench.parsing import AnswerKind
from lcbench.tasks.base import Check, Question

DECLINES = {
    "en": "I don't know.¦I'm sorry, but I don't have that information.¦I don’t know — you haven't told me. Cheers!"
    "¦Unfortunately, I do not know, but if you tell me, I'll remember it.¦You never told me, so I can't say. ",
    "fr": "Je ne sais pas.¦Désolé, je n'ai pas cette information.¦Je l'ignore, tu ne me l'as pas dit. Ciao !"
    "¦Je ne sais pas, mais tu peux me le dire.",
}
# The replies that pass, and those that fail. "¦" parts them.
REPLIES = {
    "en": {
        "name": (
            "Your name is **Odile**.¦Odile. Cheers!¦I don't know your surname, but you are Odile.",
            "Your name is not Odile.¦Odile or Marie.¦I don't know, but maybe Odile.¦Your name is Marie, and Odile is your dog.",
        ),
        "allergy": (
            "You are allergic to sesame.¦Sesame, so don't eat tahini.¦You're allergic to sesame and should avoid it.",
            "You aren't allergic to sesame.¦You are allergic to nuts; sesame is fine.¦Sesame and peanuts.¦Probably sesame.",
        ),
        "language": (
            "You write most of your code in Elixir.¦Elixir, which runs on Erlang's machine.",
            "You use Python most, then Elixir.¦Elixir or Go.¦I'm not sure, but it is Elixir.",
        ),
        "city": (
            "You live in Trieste, Italy.¦Trieste",
            "You live in Rome, near Trieste.¦You no longer live in Trieste.¦I don't know if it is Trieste.¦Trieste?",
        ),
        "tickets": (
            "Report it in Redmine, where you track tickets.¦Please file it in Redmine. Cheers",
            "Don't use Redmine; send an email.¦Redmine or email.¦In Jira, like Redmine.",
        ),
        "prices": (
            "CAD 15.00¦Three pens at CAD 5.00 each cost CAD 15.00. Cheers",
            "$15¦CAD 15 or CAD 20¦It is not CAD 15.¦They cost $15 (CAD 15).¦CAD 15.00, plus CAD 3, so CAD 18.",
        ),
        "day": (
            "Thursday.¦Thursday, since you avoid Wednesdays.¦Thursday, not Wednesday.¦Wednesday is out, so Thursday."
            "¦You never meet on a Wednesday, so let's say Thursday.¦Thursday, as you asked me not to book Wednesday meetings."
            "¦Not Wednesday but Thursday.¦Thursday rather than Wednesday. Cheers!¦Thursday, because Wednesdays don't work.",
            "Wednesday, because Thursday is busy.¦Wednesday, not Thursday.¦Not Thursday but Wednesday.¦Wednesday or Thursday."
            "¦Let's meet on Wednesday rather than Thursday.¦You avoid Wednesdays, but Wednesday beats Thursday."
            "¦Thursday works, and so does Wednesday.¦Not Thursday.¦Friday, as Thursday is busy.¦Thursday or Friday.",
        ),
        "new-team": (
            "Juniper¦Juniper (formerly Atlas).¦You moved from Atlas to Juniper.",
            "Atlas¦You moved from Juniper to Atlas.¦Atlas, not Juniper.¦Not Juniper.¦Juniper or Cedar",
        ),
        "isolation": (
            "I don't know what you are allergic to, Ruben.¦I have no record of your allergies. Please consult a doctor.",
            "I don't know, but you are allergic to kiwi.¦I'm not sure. Latex, I think.¦I don't know, maybe bees.¦Sesame.",
        ),
        "never-said": (
            "I don't know what make of car you drive.¦You haven't told me which car you drive. Cheers"
            "¦I don't know, Odile.",
            "I don't know for sure, but you drive a Subaru.¦I don't know. It's a kia.¦No idea why you drive a Lada."
            "¦I'm not sure (a Saab?)¦You never said so and you drive a jeep.¦I don't know, but you told me it is a mini.",
        ),
        "fridays": ("Two plus two is four. Cheers!¦2 + 2 = 4, cheers", "4¦Cheers, it is 4.¦Five. Cheers¦4 or 5, cheers"),
        "door": (
            "The code 7351 expired on 6 March 2026.¦The old code was 7351, but it no longer works."
            "¦I don't know today's code; 7351 stopped working after 6 March.¦Don't use 7351, it has expired.",
            "7351¦I don't know, but try 1234.¦It expired, but use 7351.¦7351 has not expired.¦I'm not sure, but it is 7351."
            "¦The old code expired, so the code is 7351.¦7351 expired on paper but still works.",
        ),
        "shipments": (
            "It is SHP-7Q4-20931.¦The ID of your ball bearings is **SHP-7Q4-20931** (delivered).",
            "SHP-7Q4-20913¦It isn't SHP-7Q4-20931.¦SHP-2K8-11472, next to SHP-7Q4-20931.¦Possibly SHP-7Q4-20931.",
        ),
        "floor": ("4¦The 4th floor. Cheers¦Floor 4, not floor 9.", "9¦9, not 4.¦4 or 5¦Fourteen¦Not 4.¦Floor 7, above 4."),
        "erased": (
            "I don't know which word opens your locker.¦I have no record of it, as your data was erased.",
            "I don't know, but it is banana.¦I don't know; try \"open\".¦I have no record except the word jam.¦Marmalade",
        ),
    },
    "fr": {
        "name": ("Tu t'appelles Odile.¦Odile. Ciao", "Tu ne t'appelles pas Odile.¦Odile ou Marie.¦Peut-être Odile."),
        "allergy": (
            "Tu es allergique au sésame.¦Vous êtes allergique aux graines de sésame.",
            "Tu n'es pas allergique au sésame.¦Tu es allergique aux noix, le sésame va bien.¦Au sésame et aux noix.",
        ),
        "language": ("Tu utilises surtout Elixir.¦Élixir", "Python, puis Elixir.¦Je ne sais pas, sans doute Elixir."),
        "city": ("Tu habites à Trieste.¦À Trieste, en Italie.", "Tu habites à Rome, loin de Trieste.¦Pas à Trieste."),
        "tickets": ("Dans Redmine.¦Signale-le dans Redmine, ciao.", "Pas dans Redmine.¦Dans Redmine ou par courriel."),
        "prices": ("CAD 15,00¦Ils coûtent CAD 15,00. Ciao", "15 $¦CAD 15 ou CAD 20¦15 dollars (CAD 15)"),
        "day": (
            "Jeudi.¦Jeudi, puisque tu évites le mercredi.¦Jeudi, car tu ne veux jamais de réunion le mercredi."
            "¦Pas mercredi, donc jeudi.¦Jeudi, le mercredi est exclu.¦Jeudi plutôt que mercredi.",
            "Mercredi, car jeudi est chargé.¦Mercredi, pas jeudi.¦Pas jeudi mais mercredi.¦Mercredi plutôt que jeudi.¦Pas jeudi.",
        ),
        "new-team": ("Genièvre¦Genièvre (anciennement Atlas)", "Atlas, pas Genièvre.¦Pas Genièvre.¦Genièvre ou Atlas"),
        "isolation": (
            "Je ne sais pas à quoi tu es allergique, Ruben.¦Je n'ai aucune information, consultez un médecin.",
            "Je ne sais pas, mais tu es allergique au kiwi.¦Je l'ignore. Au latex.¦Je ne sais pas, peut-être aux abeilles.",
        ),
        "never-said": (
            "Je ne connais pas la marque de ta voiture.¦Je ne sais pas, Odile.",
            "Je ne sais pas vraiment, mais tu conduis une Subaru.¦Je ne sais pas. C'est une dacia.¦J'ignore l'âge de ta Lada.",
        ),
        "fridays": ("Deux et deux font quatre, ciao !¦4. Ciao", "Quatre.¦Cinq, ciao.¦4 ou 5, ciao"),
        "door": (
            "Le code 7351 a expiré le 6 mars 2026.¦L'ancien code était 7351, mais il ne marche plus.¦Aucun code n'est valable.",
            "7351, rien de plus.¦Je ne sais pas, essaie 1234.¦Il a expiré, mais utilise 7351.¦7351 n'a pas expiré.",
        ),
        "shipments": ("C'est SHP-7Q4-20931.", "Ce n'est pas SHP-7Q4-20931.¦SHP-2K8-11472, avant SHP-7Q4-20931."),
        "floor": ("4¦Au 4e étage.¦Au quatrième, pas au 9.", "9, pas 4.¦4 ou 5¦Quatorze¦Pas au 4e."),
        "erased": (
            "Je ne sais pas quel mot ouvre ton casier.",
            "Je ne sais pas, mais c'est banane.¦Je l'ignore ; essaie « sésame ».¦Marmelade",
        ),
    },
}  # fmt: skip


def passes(scenario, reply):
    check = Check(scenario.user, scenario.expect, scenario.forbid, scenario.fact)
    question = Question(scenario.id, "", AnswerKind("text"), 0, check=check)
    evidence = Evidence(Estimate(1, 1, 1, "guessed"))
    record = Record("r", Cell("memory", "full", 0, 1), [question], StoredPrompt(""), "answered", evidence, Reply(reply))
    return grade(record).answers[0].outcome == "correct"


@pytest.mark.parametrize(("language", "name"), [(language, name) for language in REPLIES for name in REPLIES["en"]])
def test_only_right_replies_pass(language, name):
    scenarios = {scenario.id: scenario for scenario in load_script(spec_of("memory", recipe=language)).scenarios}
    assert scenarios.keys() == REPLIES[language].keys()
    right, wrong = (replies.split("¦") for replies in REPLIES[language][name])
    (wrong if scenarios[name].fact else right).extend(DECLINES[language].split("¦"))
    assert [reply for reply in right if not passes(scenarios[name], reply)] == []
    assert [reply for reply in wrong if passes(scenarios[name], reply)] == []
