import pytest

from otel_toolcheck.drift.vectors import Space, sketch
from otel_toolcheck.errors import ToolcheckError


def question_vectors(questions, embeddings=None):
    sketches = sketch(questions, embeddings)
    return Space(sketches, embedded=bool(embeddings)).vectors(sketches)


@pytest.mark.parametrize(
    "questions",
    [
        ["Please cancel my booking", "Cancelling BOOKINGS, how?", "Will it rain tomorrow?"],
        ["Отмените моё бронирование", "Как отменить бронирование?", "Будет ли завтра дождь?"],
        ["请取消我的预订", "我想取消预订", "明天会下雨吗"],
        ["予約をキャンセルしてください", "キャンセルしたい予約があります", "明日は雨ですか"],
        ["ยกเลิกการจองของฉัน", "ฉันต้องการยกเลิกการจอง", "พรุ่งนี้ฝนจะตกไหม"],
        ["예약을 취소해 주세요", "예약 취소하고 싶어요", "내일 비가 오나요"],
        ["मेरी बुकिंग रद्द करें", "बुकिंग कैसे रद्द होगी", "क्या कल बारिश होगी"],
        ["أريد إلغاء الحجز", "كيف يمكن إلغاء الحجز", "هل ستمطر غدا"],
        ["Annulez ma réservation", "annuler une reservation", "Va-t-il pleuvoir demain ?"],
    ],
)
def test_like_questions_are_closer_in_any_script(questions):
    first, alike, other = question_vectors(questions)
    assert first @ alike > first @ other + 0.1


def test_questions_with_no_words_are_like_none():
    vectors = question_vectors(["", "?!", "book a room", "book a room"])
    assert (vectors @ vectors[2]).round(3).tolist() == [0, 0, 1, 1]
    assert len(question_vectors([])) == 0


@pytest.mark.slow
def test_embeddings_from_the_hub_or_a_folder(tmp_path):
    pytest.importorskip("fastembed")
    from huggingface_hub import snapshot_download

    name = "Xenova/all-MiniLM-L6-v2"
    questions = ["I want my money back", "Please refund the order", "I want my room cleaned"]
    first, alike, other = question_vectors(questions, name)
    assert first @ alike > first @ other
    assert sketch(questions, snapshot_download(name, allow_patterns=["*.json"])) == sketch(questions, name)
    with pytest.raises(ToolcheckError, match=r"has no onnx/model\.onnx"):
        sketch(questions, str(tmp_path))
