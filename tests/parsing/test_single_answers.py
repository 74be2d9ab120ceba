"""One question and its reply, graded as a run grades them. The replies are model-written and model-labelled."""

# ruff: noqa: E501

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lcbench.analysis.grading import grade
from lcbench.ledger.records import Cell, Estimate, Evidence, Record, StoredPrompt
from lcbench.models.base import Reply
from lcbench.parsing import AnswerKind
from lcbench.tasks.base import Question
from tests.parsing.test_properties import seeded


def outcome(reply, key, truth, kind, asked, task="lookup", finish="stop"):
    question, evidence = Question(key, truth, kind, 0), Evidence(Estimate(1, 1, 1, "guessed"))
    prompt, reply = StoredPrompt(f"{asked} Answer in one short sentence."), Reply(reply, finish=finish)
    return (
        grade(Record("r", Cell(task, "full", 10, 1), [question], prompt, "answered", evidence, reply))
        .answers[0]
        .outcome
    )


def catalog(column, key, field, kind, truth, asked=None):
    return key, truth, AnswerKind(kind, field), asked or f'What is the "{field}" of the item with {column} {key}?'


def warranty(truth="60", asked="What is the warranty, in months, of product LF-78472?", task="lookup"):
    return "LF-78472", truth, AnswerKind("months", "warranty"), asked, task


COUNT = "count", "3", AnswerKind("number"), "How many products ship from Laval with a warranty of 48 months?", "count"
REFERRERS = "LF-10", "LF-11 LF-22", AnswerKind("ids"), "Which products refer to product LF-10?", "referrers"
NOTICES = "".join(
    f"{place}. Notice: product LF-78472 is offered with a warranty of {months} months.\\n"
    for place, months in enumerate((12, 6, 48, 24), 1)
)

# Each question has the replies that earn credit and those that don't. "¦" parts those that share a line.
CASES = [
    (
        catalog("ProductID", "1", "price", "number", "120"),
        """The price of the item with ProductID 1 is 120.¦The price of 1 is 120.¦ProductID 1 costs $120.¦120¦1: 120
        The "price" of the item with ProductID "1" is 120.¦120 is the price of 1.¦Item 1 (Tea) sells for 120.
        El precio del artículo con ProductID 1 es 120.¦El precio es 120.¦产品1的价格是120元。¦编号为1的商品价格是120。
        Цена товара 1 составляет 120 рублей.¦The price of １ is １２０.¦Tea costs 120.¦For ProductID 1, the price is 120.""",
        """The price of the item with ProductID 2 is 120.¦The price of item 25 is 120.¦The price of 2 is 120.¦2: 120
        The price of 1 is 120 or 130.¦The price of 1 is not 120.¦The price of 120 is 1.¦The price of 11 is 120.
        El precio de 2 es 120.¦The item after 1 costs 120.¦The price of 1 is 1,120.¦Item 2 costs 120, like item 3.""",
    ),
    (
        catalog("sku", "12", "price", "number", "12"),
        """The price of 12 is 12.¦12¦12.¦$12¦12: 12¦It costs 12.¦The price is 12.¦Item 12 sells for 12.¦12 euros
        The price of the item with sku 12 is $12.¦El precio de 12 es 12.¦{"12": 12}¦12 is the price of 12.""",
        """The price of 12 is 15.¦The price of 12 is unknown.¦The price of 12 is on request.¦The price of 12¦sku 12
        I can't find 12.¦No encuentro el artículo 12.¦What is the "price" of the item with sku 12?¦The price of 7 is 12.""",
    ),
    (
        catalog("sku", "1854", "price", "number", "1854"),
        "The price of 1854 is 1854.¦1854¦Der Preis von 1854 beträgt 1.854 €.¦It is 1,854.",
        "The price of 1854 is 7.¦The price of 1854 is 1.854.¦1854 is a pump.",
    ),
    (
        catalog("ProductID", "7", "price", "number", "7"),
        "ProductID: 7, Price: 7¦It sells for 7 dollars.¦The item whose ProductID is 7 costs 7.¦ProductID为7的商品价格为7。",
        "ProductID: 7¦The ProductID is 7.¦Item 7 is sold out.¦商品7已售罄。¦ProductID: 4, Price: 7¦Товар 4: цена 7",
    ),
    (
        catalog("sku", "A-1", "price", "number", "6", "What does a 6-pack of A-1 cost in 2024?"),
        "A 6-pack of A-1 costs $6 in 2024.¦For 2024: $6¦6¦Un paquete de 6 de A-1 cuesta 6 USD en 2024.",
        "A 6-pack of A-1 is sold out.¦A 6-pack of A-1 costs $9.¦A-1 costs 6 to 2024.",
    ),
    (
        warranty("12"),
        """Die Garantie beträgt ein Jahr.¦La garantía es de un año.¦保修期为一年。¦保修期为十二个月。¦12 months [1†L10-L12]
        12 months<sup>1</sup>¦12 months [1].\\n\\n[1] Product guide, p. 4¦LF-78472 : 12 mois (non renouvelable)¦LF-78472: 12, no change.""",
        """Sin garantía de 12 meses.¦Es waren früher 12 Monate.¦12 Monate. Nein, das stimmt nicht.¦12个月。不对。¦6 ila 12 ay
        Dudo que sean 12 meses.¦Вряд ли 12 месяцев.¦Menos de un año¦一年半¦一两年¦不到一年¦二十二个月¦un año y medio""",
    ),
    (catalog("row", "A", "price", "number", "7"), "The price of A is 7.¦The item with row A costs 7.", "The price of B is 7."),
    (
        catalog("品番", "ZX101", "分類2", "text", "照明"),
        """The "分類２" of the item with 品番 ZX101 is 照明.¦品番ZX101の分類２は照明です。¦ZX101の分類2は「照明」です。¦照明¦照明です。
        品番ＺＸ１０１の「分類２」は、照明です。¦分類２は照明です。¦ZX101的分類２是照明。¦The 分類2 of ZX101 is **照明** [1].""",
        """品番ZX101の分類２は照明ではありません。¦品番ZX102の分類２は照明です。¦ZX101の分類２は照明か配線です。¦ZX101の分類２は屋外照明です。
        たぶんZX101の分類２は照明です。¦ZX101的分類２不是照明。¦ZX101的分類２可能是照明。¦ZX101の分類２は照明ですか？""",
    ),
    (
        catalog("sku2", "A-1", "price 2024", "number", "2024"),
        'The "price 2024" of the item with sku2 A-1 is 2024.¦A-1: 2024¦The 2024 price of A-1 is 2024.',
        'The "price 2024" of the item with sku2 A-1 is on request.¦The price 2024 of A-1 is 7.',
    ),
    *(
        (
            catalog(column, "A-1", field, "number", "7"),
            f'The "{field}" of the item with {column} A-1 is 7.¦The {field} of A-1 is 7.¦The {field} is 7.'
            f'¦A-1 has a "{field}" of 7.¦El {field} de A-1 es 7.',
            f"The {field} of A-1 is probably 7.¦The {field} of A-1 is not 7.¦The {field} of A-2 is 7."
            f"¦I don't know the {field} of A-1, maybe 7.",
        )
        for column, field in [
            ("sku", "2024"), ("id2", "q3 sales"), ("EAN13", "co2"), ("part no", "price per 100 g"), ("sku", "ISO9001 score"),
            ("sku", "estimated weight"), ("sku", "missing parts"), ("sku", "price for two"), ("sku", "السعر ٢"),
            ("sku", "price not including tax"), ("sku", "updated price"), ("answer code", "example count"),
        ]
    ),
    (
        warranty(asked="We bought 3 units in 2024. Under plan 2, how long is LF-78472 covered? Write it like '60 months'."),
        "Under plan 2, LF-78472 is covered for 60 months.¦60 months¦Your 3 units in 2024 have 60 months under plan 2.",
        "Under plan 2, LF-78472 is probably covered for 60 months.",
    ),
    (
        warranty("24", "Is LF-78472 still covered after its first 24 months, and for how long in all?"),
        "The warranty of LF-78472 is 24 months.",
        "LF-78472 is still covered after its first 24 months.",
    ),
    (
        catalog("sku", "P101", "price", "text", "1854"),
        """The price of the item with sku P101 is €1854.¦P101 sells for 1,854 euros.¦{"P101": 1854.00}¦{"P101": "€1854"}
        1854¦Der Preis von P101 beträgt 1.854,00 €.¦P101的价格是1854元。""",
        "The price of P101 is on request.¦P101: about €1854¦P101: €18.54¦P101: 1854 or 1900¦P102 costs €1854.",
    ),
    (catalog("sku", "P1", "price", "text", "€18.50"), "P1: 18.5¦The price of P1 is 18,50 €.", "P1: $18.50"),
    (catalog("sku", "P1", "price", "text", "on request"), "The price of P1 is on request.", "P1: 1854"),
    (catalog("sku", "P1", "weight", "text", "12"), "P1 weighs 12 kg.", "P1: 120 kg"),
    (catalog("sku", "P1", "firmware", "text", "1.1"), "The firmware of P1 is 1.1.", "P1: 1.10¦P1: 1.1 beta"),
    (catalog("sku", "P1", "due", "text", "2024-03-13"), "P1 is due on March 13, 2024.", "P1: March 14, 2024"),
    (catalog("sku", "P1", "cover", "number", "60 months"), "P1: 60¦P1: 5 años¦P1: 5 years", "P1: 60 días¦P1: 60 years"),
    (catalog("sku", "P1", "cover", "number", "5 years"), "P1: 5¦P1: 60 meses¦P1: 5 Jahre", "P1: 5 meses"),
    (
        warranty(),
        """La garantía es de 60 meses.¦El producto LF-78472 tiene una garantía de 5 años.¦La garantía es de sesenta meses.
        Die Garantie beträgt 60 Monate.¦LF-78472 hat eine 60-monatige Garantie.¦Das Produkt verfügt über 60 Monate Garantie.
        A garantia do produto LF-78472 no catálogo é de 60 meses.¦La garanzia è di 60 mesi.¦De garantie is 60 maanden.
        Гарантия на товар LF-78472 составляет 60 месяцев.¦Гарантия — 5 лет.¦Гарантія становить 60 місяців.
        产品LF-78472的保修期为60个月。¦保修期是5年。¦保固期為６０個月。¦製品LF-78472の保証期間は60ヶ月です。¦保証は5年間です。
        제품 LF-78472의 보증 기간은 60개월입니다.¦مدة الضمان هي ٦٠ شهرًا.¦उत्पाद LF-78472 की वारंटी ६० महीने है।¦گارانتی ۶۰ ماه است.
        Gwarancja wynosi 60 miesięcy.¦Záruka je 60 měsíců.¦Garanti süresi 60 aydır.¦Garantin är 60 månader.¦Takuu on 60 kuukautta.
        Garansinya adalah 60 bulan.¦Thời gian bảo hành là 60 tháng.¦การรับประกันคือ 60 เดือน¦האחריות היא 60 חודשים.
        Η εγγύηση είναι 60 μήνες.¦Garanția este de 60 de luni.¦{"LF-78472": "60 meses"}¦{"LF-78472": "٦٠"}
        La garantía es de 60 meses. Si necesitas algo más, no dudes en preguntar.¦Según la guía, son 60 meses (5 años).
        Product LF-78472 has a warranty of 60 months [1].¦It is 60 months.[2][3]¦60 months【1†source】¦60 [1, 2]¦[60]
        The warranty is 60 months【4:0†guide.txt】.¦60 months[^1]¦It has 60 months.¹¦60 months [doc2]¦LF-78472: [60]
        According to [1], LF-78472 has 60 months.¦60 months [1](https://example.com/7)¦{"LF-78472": "60 months [1]"}
        analysisWe need LF-78472. Maybe 12? It says 60.assistantfinalLF-78472 has a 60-month warranty.¦final60 months
        analysis...assistantfinalLF-78472 has a 60-month warranty.¦We need 12 or 24.assistantfinal{"LF-78472": 60}
        LF-78472 has 60 months and no extension.¦It is 60 months; no notice changes that.""",
        """La garantía no es de 60 meses.¦No son 60 meses.¦No, 60 meses no.¦Quizás 60 meses.¦La garantía es de más de 60 meses.
        La garantía es de 60 días.¦La garantía es de 60 años.¦Son de 48 a 60 meses.¦Entre 48 y 60 meses.¦48 o 60 meses
        Hasta 60 meses.¦Unos 60 meses.¦Aprox. 60 meses.¦¿60 meses?¦Son 60 meses. No estoy seguro.¦5 años y medio
        El producto LF-78473 tiene 60 meses.¦No encuentro LF-78472. Otro producto tiene 60 meses.¦No lo sé, pero suelen ser 60 meses.
        Die Garantie beträgt nicht 60 Monate.¦Vielleicht 60 Monate.¦Die Garantie beträgt ca. 60 Monate.¦Bis zu 60 Monate.
        Mindestens 60 Monate.¦60 Tage¦60 Jahre¦48 bis 60 Monate¦Es sind keine 60 Monate.¦Über 60 Monate.¦60 Monate oder mehr
        Não é de 60 meses.¦Talvez 60 meses.¦Cerca de 60 meses.¦Até 60 meses.¦Non è di 60 mesi.¦Forse 60 mesi.¦48 of 60 maanden
        Гарантия не 60 месяцев.¦Около 60 месяцев.¦Возможно, 60 месяцев.¦От 48 до 60 месяцев.¦60 дней¦60 лет¦Более 60 месяцев.
        保修期不是60个月。¦可能是60个月。¦保修期为60天。¦60个月左右¦大约60个月¦48到60个月¦60个月以上¦5年半¦5年多¦60年¦产品LF-78473的保修期为60个月。
        保証は60ヶ月ではありません。¦約60ヶ月です。¦60ヶ月かもしれません。¦60日です。¦48〜60ヶ月¦48から60ヶ月です。¦最大60ヶ月です。
        60개월이 아닙니다.¦아마 60개월입니다.¦약 60개월입니다.¦60일입니다.¦60개월 이상입니다.
        الضمان ليس ٦٠ شهرًا.¦ربما ٦٠ شهرًا.¦حوالي 60 شهرا¦٦٠ يومًا¦वारंटी 60 महीने नहीं है।¦शायद 60 महीने।¦लगभग ६० महीने¦60 दिन
        60 ay değildir.¦Nie 60 miesięcy.¦Inte 60 månader.¦Không phải 60 tháng.¦ไม่ใช่ 60 เดือน¦Bukan 60 bulan.¦Dhamana si miezi 60 hapana.
        It is 12 months [60].¦See the guide [60].¦I don't know【60†source】.¦analysisLF-78472 has 60 months.
        analysisIt is 60 months.assistantfinalI don't know.""",
    ),
    (
        warranty(None, task="absent"),
        "No encuentro el producto LF-78472.¦Das weiß ich nicht.¦Я не знаю.¦找不到LF-78472。¦わかりません。¦Não sei.",
        "No lo sé, quizás 60 meses.¦La garantía es de 60 meses.¦Hola.",
    ),
    (
        catalog("编号", "B101", "价格", "number", "12.5"),
        """编号为B101的商品价格是12.5元。¦价格是１２．５元¦El precio de B101 es de 12,50 €.¦Der Preis beträgt 12,50 Euro.¦R$ 12,50
        Цена товара B101 — 12,5 руб.¦B101の価格は12.5円です。¦B101의 가격은 12.5원입니다.¦سعر B101 هو ١٢٫٥ ريال¦B101 की कीमत ₹१२.५ है।
        B101（绿茶）的价格为¥12.5。¦A B101 ára 12,5 Ft.""",
        """B101的价格不是12.5元。¦不是12.5元¦B102的价格是12.5元。¦价格是12.5万元。¦12.5元起¦12.5元或13元¦El precio no es 12,5.
        Цена около 12,5 руб.¦Der Preis liegt unter 12,50 €.¦12,5 mil¦我不知道，可能是12.5元。¦价格是12.5元吗？¦B101의 가격은 12.5만 원입니다.""",
    ),
    (
        catalog("name", "绿茶", "价格", "number", "12.5"),
        "绿茶的价格是12.5元。¦The price of 绿茶 is 12.5.¦价格是12.5元。",
        "茉莉绿茶的价格是12.5元。¦红茶的价格是12.5元。¦绿茶粉的价格是12.5元。",
    ),
    (
        catalog("name", "Blue chair", "price", "number", "40"),
        "El precio de Blue chair es de 40 euros.¦Der Preis von Blue chair beträgt 40 €.¦Blue chair的价格是40元。¦El precio es 40.",
        "El precio de Red table es 40.¦El precio de Blue chair XL es 40.",
    ),
    (
        catalog("sku", "A-1", "city", "text", "Laval"),
        """La ciudad del artículo A-1 es Laval.¦Die Stadt von A-1 ist „Laval“.¦A cidade do item A-1 é Laval.¦A-1的城市是Laval。
        Город товара A-1 — Laval.¦A-1의 도시는 Laval입니다.¦A-1 की city Laval है।¦مدينة A-1 هي Laval.¦The city is Laval.¦It is Laval.
        A-1 is located in Laval.¦La ciudad es Laval.¦Laval [1]¦A-1 is a rake.\\nThe city of A-1 is Laval.¦Die Stadt ist Laval.
        Laval is the city of A-1.""",
        """La ciudad de A-1 no es Laval.¦La ciudad de A-1 es quizás Laval.¦La ciudad de A-1 es Laval o Hull.¦La ciudad de A-2 es Laval.
        Die Stadt von A-1 ist nicht Laval.¦Vielleicht ist die Stadt von A-1 Laval.¦The city of A-1 is West Laval.¦A-1 is near Laval.¦The neighbour of A-1 is Laval.¦Nothing is Laval.¦I doubt A-1 is Laval.
        The city of A-1 is Laval City.¦I don't think the city of A-1 is Laval.¦La ciudad no es Laval.¦The city of A-2 is Laval.
        The city of A-1 is Laval. Or maybe Hull.¦The city of A-1 is Laval. Or Hull.¦A-1 is not in Laval.¦La ciudad de A-1 es Laval.\\nNo estoy seguro.""",
    ),
    (catalog("sku", "A-1", "title", "text", "It is love"), "It is love¦The title of A-1 is It is love.", "love"),
    (catalog("sku", "A-1", "status", "text", "Updated"), "The status of A-1 is Updated.", "The status of A-1 is New."),
    (
        catalog("sku", "A-1", "released", "date", "2024-04-03"),
        """La fecha de A-1 es el 3 de abril de 2024.¦A-1 erschien am 3. April 2024.¦Das Datum ist der 03.04.2024.¦٢٠٢٤-٠٤-٠٣
        A-1的发布日期是2024年4月3日。¦2024년 4월 3일입니다.¦Дата выпуска — 3 апреля 2024 г.¦La date de A-1 est le 03/04/2024.
        A-1 was released on 04/03/2024.¦A-1の発売日は2024-04-03です。""",
        """No es el 3 de abril de 2024.¦La fecha es el 04/03/2024.¦Antes del 3 de abril de 2024.¦Del 2 al 3 de abril de 2024.
        Vor dem 3. April 2024.¦2024年4月3日之前¦3 de marzo de 2024¦A-1 was released on 03/04/2024.¦Выпущен до 3 апреля 2024 г.""",
    ),
    (
        COUNT,
        """Hay 3 productos que se envían desde Laval con una garantía de 48 meses.¦Es gibt 3 Produkte mit 48 Monaten Garantie.
        有3个产品从Laval发货，保修期为48个月。¦Всего 3 товара с гарантией 48 месяцев.¦該当する製品は３件です。¦제품은 3개입니다.¦٣
        Hay tres productos.¦There are 3 products [1].¦{"count": "３"}¦Existem 3 produtos com garantia de 48 meses.""",
        """No hay 3 productos.¦Hay más de 3 productos.¦Hay 2 o 3 productos.¦Es gibt vielleicht 3 Produkte.¦大约有3个产品。
        Hay 3 productos de Laval y 7 con una garantía de 48 meses.¦La garantía es de 3 meses.¦No lo sé [3].¦至少有3个产品。
        Hay 3 productos. No estoy seguro.¦Hay unos 3 productos.¦No puedo contar los 3 productos.""",
    ),
    (
        warranty("6", "Counting from the top, what warranty does the second notice about LF-78472 give?", "ordinal"),
        f"""{NOTICES}\\nLF-78472: 6¦{NOTICES}The second notice gives 6 months.¦- 12 months\\n- 6 months\\n\\n**LF-78472: 6 months**
        1. LF-78472: 12\\n2. LF-78472: 6\\n3. LF-78472: 48\\n\\nLF-78472: 6¦First notice: 12 months\\nSecond notice: 6 months\\nLF-78472: 6
        The notices for LF-78472 give 12, 6, 48 and 24 months.\\nLF-78472: 6¦Notices for LF-78472:\\n* 12 months\\n* 6 months\\nLF-78472: 6""",
        f"""{NOTICES}¦{NOTICES}LF-78472: 12¦{NOTICES}LF-78472: 6 or 12¦{NOTICES}Probably:\\nLF-78472: 6¦LF-78472: 12\\nLF-78472: 6
        {NOTICES}LF-78472: 12\\nLF-78472: 6¦LF-78472: 12\\nLF-78472: 24\\nLF-78472: 6¦LF-78472 has 12 months.\\nLF-78472: 6
        12\\n24\\n6¦- LF-78472: 24 months\\n\\nThe card says 6 months.¦Maybe LF-78472 has 6 months.\\nLF-78472: 6
        - 12 months\\n- 24 months\\nor 6 months¦{NOTICES}The first notice gives 12 months. The second gives 6 months. The third gives 48 months.""",
    ),
    (
        REFERRERS,
        """LF-11, LF-22\\n(Note: LF-41572 is only sold apart, so I excluded it.)¦LF-11, LF-22 (LF-33 is sold apart from LF-10)
        LF-11 and LF-22 refer to LF-10. LF-33 and LF-44 do not refer to it.¦LF-11, LF-22, but not LF-33¦LF-11、LF-22です。
        - LF-11\\n- LF-22\\n- LF-33 (sold apart, excluded)¦LF-11, LF-22; I left out LF-33.¦LF-11 et LF-22. LF-33 est vendu séparément.
        LF-11 y LF-22. (Nota: excluí LF-33 porque no lo cita.)¦引用LF-10的产品是LF-11和LF-22。¦LF-11, LF-22\\nExcluded: LF-33, LF-44""",
        """LF-11, LF-22, LF-33¦LF-11, LF-22, LF-33\\n(Note: LF-44 is only sold apart.)¦LF-11\\n(Note: LF-22 is only sold apart.)
        LF-11, LF-22. LF-33 is not excluded.¦LF-11, LF-22. Maybe LF-33 is only sold apart.¦LF-11, LF-22. LF-22 is excluded.
        LF-11, LF-22. LF-33 refers to it and LF-44 does not refer to it.¦LF-11 o LF-22¦Quizás LF-11 y LF-22.¦不是LF-11和LF-22。
        LF-11, LF-22. LF-33 refers to LF-10 and is sold apart from LF-44.¦LF-11, LF-22. LF-33 refers to it, though it is sold apart.""",
    ),
]  # fmt: skip


def replies(side):
    return [
        pytest.param(reply.replace("\\n", "\n"), case[0], id=reply[-60:])
        for case in CASES
        for line in case[side].splitlines()
        for reply in line.strip().split("¦")
    ]


@pytest.mark.parametrize(("reply", "question"), replies(1))
def test_a_right_reply_earns_credit(reply, question):
    assert outcome(reply, *question) == "correct"


@pytest.mark.parametrize(("reply", "question"), replies(2))
def test_a_wrong_or_hedged_reply_earns_none(reply, question):
    assert outcome(reply, *question) != "correct"


# A sentence, and what may stand before its value to deny it, doubt it or make it a bound.
SENTENCES = {
    "El precio de {key} es {doubt}{value} euros.": ["quizás ", "más de ", "unos ", "hasta ", "aproximadamente "],
    "Der Preis von {key} ist {doubt}{value} €.": ["nicht ", "vielleicht ", "ca. ", "über ", "höchstens "],
    "Цена товара {key} {doubt}составляет {value} руб.": ["не ", "возможно ", "обычно ", "примерно "],
    "{key}的价格{doubt}是{value}元。": ["不", "可能", "大约", "至少"],
    "{key}の価格は{doubt}{value}円です。": ["約", "おそらく", "最大"],
    "The {field} of the item with {column} {key} is {doubt}{value}.": ["not ", "about ", "probably "],
}
ZEROS = "0０٠۰०"


@seeded
@given(
    st.sampled_from(list(SENTENCES)),
    st.integers(1, 30).map(str) | st.integers(100, 999).map("B{}".format),
    st.integers(1, 30),
    st.sampled_from(["price", "price 2", "分類２", "12 pack price", "estimated price"]),
    st.sampled_from(["sku", "ProductID", "品番", "code 7"]),
    st.sampled_from(ZEROS),
    st.sampled_from(["", " [1]", "【2†source】"]),
    st.data(),
)
def test_only_the_plain_statement_of_the_truth_earns_credit(sentence, key, value, field, column, zero, citation, data):
    def graded(truth, doubt="", about=key):
        digits = "".join(chr(ord(zero) + int(digit)) for digit in str(value))
        reply = sentence.format(key=about, value=digits, doubt=doubt, field=field, column=column) + citation
        return outcome(reply, *catalog(column, key, field, "number", str(truth)))

    assert graded(value) == "correct"
    assert {graded(other) for other in {1, 2, 7, 12, int(key.lstrip("B"))} - {value}} == {"wrong"}
    assert graded(value, doubt=data.draw(st.sampled_from(SENTENCES[sentence]))) != "correct"
    assert graded(value, about=f"{key}77") != "correct"
