import pytest

from botsieve.workers import Workers


@pytest.mark.parametrize("threads", [1, 3])
def test_results_from_before_a_failure_are_given_first(threads):
    def tasks():
        yield from (lambda n=n: n for n in range(9))
        raise KeyError

    workers, results = Workers(threads), []
    with pytest.raises(KeyError):
        for result in workers.run(tasks()):
            results.append(result)
    workers.close()
    assert results == list(range(9))
