import json

import catboost as cb

from treedump.data.cityhash import category_hash


def test_equals_catboost_at_every_length(tmp_path):
    texts = ["größe", *("".join(chr(97 + (7 * at + n) % 26) for at in range(n)) for n in range(301))]
    pool = cb.Pool([[text] for text in texts], [at % 2 for at in range(len(texts))], cat_features=[0])
    model = cb.CatBoostClassifier(iterations=1, verbose=False, allow_writing_files=False, thread_count=1)
    model.fit(pool).save_model(str(tmp_path / "model"), "json", pool=pool)
    stored = json.loads((tmp_path / "model").read_bytes())["features_info"]["cat_features_hash"]
    assert {entry["value"]: entry["hash"] for entry in stored} == {
        text: category_hash(text) for text in texts
    }
