"""Common given names. The list need not be whole: a column of names shows itself by a share of them."""

_TEXT = """
    aaron abdul abigail adam adrian ahmed aisha alan albert alberto alejandro alex alexander alexandra ali
    alice alicia amanda amelia amina amir amit amy ana anders andrea andreas andrew angela anil anita ann
    anna anne anthony antonio arjun arthur ashley barbara ben benjamin beth betty bill bob brandon brenda
    brian bruce carl carla carlos carmen carol caroline catherine charles charlie chen chloe chris christina
    christine christopher claire clara claudia craig cynthia dan daniel daniela dave david deborah debra
    deepak denise dennis diana diane diego dmitri donald donna dorothy douglas edward elena eli elizabeth
    ella ellen emily emma eric erik erin ethan eva eve evelyn fatima fay felix fernando fiona francesca
    francisco frank fred gabriel gary george giovanni giulia giuseppe gloria greg gregory gus hal hana
    hannah hans harold harry hassan heather helen henry hiroshi hugo ian ibrahim ida igor ingrid irene isaac
    isabel isabella ivan jack jacob jacqueline james jane janet jason javier jean jeff jeffrey jennifer
    jenny jeremy jerry jessica jill jim jing joan joanna joe johan john jon jonas jonathan jorge jose josé
    joseph joshua joyce juan judith judy julia julie justin karen karl kate katherine kathleen kathryn keith
    kelly ken kenji kenneth kevin kim kimberly klaus kofi kwame kyle larry lars laura lauren lee leila lena
    leo li liam linda lisa liu liz lori louis louise luca lucas lucy luis lukas luke manuel marco margaret
    maria maría marie marilyn mario mark marta martha martin mary maryam matt matthew megan mei melissa mia
    michael michelle miguel mike mohamed mohammad mohammed monica muhammad nadia nancy natalia natalie
    nathan ned neha neil nicholas nick nicole nina noah nora olga oliver olivia omar oscar pablo pamela
    patricia patrick paul paula pedro peter petra philip pia pierre priya rachel rahul raj rajesh ralph ravi
    ray raymond rebecca ricardo richard rita robert roberto roger ronald rosa roy russell ruth ryan sally
    sam samantha samuel sandra sanjay sara sarah scott sean sergei sharon shirley simon sofia sophia sophie
    stefan stephanie stephen steve steven sue sunita susan sven tatiana teresa terry thomas tim timothy tina
    tom tony tyler ursula valerie vanessa victor vincent walter wang wayne wei wendy william wolfgang yuki
    yusuf zainab zhang zoe
"""
GIVEN_NAMES = _TEXT.split()
